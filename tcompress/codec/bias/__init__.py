"""Keeping the mean error near zero, so that totals and averages of the decoded values are right."""
