"""Judging a challenger: the comparison, the safeguards and the verdict. It writes nothing."""
