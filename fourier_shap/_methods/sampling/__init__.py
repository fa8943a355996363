"""Antithetic permutation sampling, stratified by background row, with a control variate."""
