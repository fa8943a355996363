"""Ways to get SHAP values, and the one place that chooses among them."""
