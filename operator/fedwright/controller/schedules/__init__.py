"""Recurring retraining."""

from fedwright.controller.controllers import Context, Controller


def controllers(context: Context) -> list[Controller]:
    return []
