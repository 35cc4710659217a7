"""A hospital's audit log: writing it, and verifying it."""

from fedwright.privacy.audit.log import FILE_NAME, AuditLog, Head

__all__ = ["FILE_NAME", "AuditLog", "Head"]
