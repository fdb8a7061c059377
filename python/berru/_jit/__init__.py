"""Compiles a graph to machine code, with no compiler on the user's machine."""

from .function import Function

__all__ = ["Function"]
