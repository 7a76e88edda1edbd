"""Bytes to validated resources that know where they were written."""
