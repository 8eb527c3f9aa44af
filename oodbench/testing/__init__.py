"""The plugin contract as checks that run offline, for `oodbench plugin check` and for a plugin's own tests."""

from oodbench.testing.checks import assert_contract, check
from oodbench.testing.report import Outcome, Report

__all__ = ["Outcome", "Report", "assert_contract", "check"]
