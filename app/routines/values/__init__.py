"""Dates, numbers and conditions in routines. Nothing here touches a screen."""
