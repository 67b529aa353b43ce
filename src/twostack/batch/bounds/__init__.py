"""Which of the arranged rows each result covers.

rows       windows of N rows, and the `Ranges` that all kinds come down to
times      windows of a duration, or along a numeric axis
intervals  windows of a duration that have a resolution
instants   windows at given times, or by the calendar
calendar   days and months in a time zone
explicit   windows with no grid
"""
