def instruction_sets() -> list[str]:
    """The builds of the core that this processor can run, slowest first."""
