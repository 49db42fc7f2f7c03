"""The report, a cohort's index, and figures."""

DISCLAIMER = "For research only. Not a medical device, and not for diagnosis or treatment."
