"""What is asked for, whoever asks: `rolling`, a live window, a cluster's task or the command.

options   what describes a window, checked
graph     the query, as its callers build it
lowering  the query typed, with its shared work merged and each part's path chosen
results   the types that results come in
"""
