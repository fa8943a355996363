"""
Two points decide the class
===========================

These random walks are labelled by whether they rise between steps 30 and 70. The selector fits a
classifier of whole curves, and finds the points that reproduce it.
"""

import numpy as np

from functional_select import BlindingSelector, SelectionDisplay

curves = np.random.default_rng(0).normal(size=(300, 100)).cumsum(axis=1)
labels = np.where(curves[:, 70] > curves[:, 30], "rises", "falls")

selector = BlindingSelector("matching").fit(curves, labels)
SelectionDisplay.from_estimator(selector, curves, labels)
selector.path_
