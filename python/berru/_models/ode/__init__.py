"""Ordinary differential equations as models."""

from .model import ODE

__all__ = ["ODE"]
