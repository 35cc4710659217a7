"""DP-SGD, and the budget that it spends."""
