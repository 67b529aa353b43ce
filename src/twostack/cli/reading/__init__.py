"""From bytes to blocks of typed rows.

inputs      files and pipes, as chunks of bytes
text        those as whole lines of UTF-8
formats     which of `delimited`, `json_lines`, `parquet` and a workbook they are
header      the row that names the columns
splitter    delimited text as cells
body        the rows below it: units, comments, data and further tables
fields      the columns that the flags name
columns     whether their `cells` are `numbers`, `dates` or text
zones       times in the zone of --tz
reader      all of these in turn
"""
