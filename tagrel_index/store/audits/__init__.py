"""Audits, and what they certify."""
