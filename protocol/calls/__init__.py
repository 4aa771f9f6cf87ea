"""The arguments and replies of guest capability calls, a module per SDK namespace.

A call names its method by SDK path, such as "storage.get". Its `args` decode as the struct that
the module's docstring gives, and the `Reply.value` is the reply struct, or absent where none is
named. Bytes, and JSON that may outgrow one frame, travel beside either as the *attachment*.

The guest SDK drops options it does not know and checks little else: a value of the wrong type
fails decoding here, which the supervisor reports as `plugin.capability.bad_args`.
"""
