"""Turns any policy into a list of tensor operations, which is plain data, and runs such a list.

A graph is a dictionary. Its "operations" each have a name in PyTorch's `aten` library, an overload,
arguments and keyword arguments. An argument is a number, a string, None, a list of arguments, or
one of these tuples:

    ("value", i)            the i-th tensor so far: the two inputs, then the operations' results
    ("weight", name)        an entry of the policy's `state_dict`
    ("constant", i)         an entry of the graph's "constants"
    ("rows", slope, base)   the number slope × rows + base, where the batch has that many rows
    ("torch", name)         a type, a layout or a memory format
    ("device",)             the device of the inputs
"""
