"""What shap's plots show of a row: numbers for axes and colours, and labels."""
