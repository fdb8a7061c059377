"""Models: functions from parameters to responses, with their derivatives."""
