"""Cephalometry: the skeletal class of a lateral cephalogram, from the angle between three landmarks."""
