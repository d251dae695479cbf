"""Raw system calls, which safe Rust can't make.

  raw.py call 'NUMBER ARG...'...        prints `ok` or the errno of each call
  raw.py fail NUMBER ERRNO COMMAND...   runs the command on a kernel where that call fails
  raw.py fail NUMBER NOTHING ...        the same, where it does nothing and returns 0
  raw.py fail NUMBER=A=B ERRNO ...      the same, but only where those are its first arguments
  raw.py listen NUMBER COMMAND...       runs it while this process holds the seccomp listener

An argument that isn't a number is passed as a pointer to its text, padded with zeros.
"""

import ctypes
import errno
import os
import struct
import subprocess
import sys

libc = ctypes.CDLL(None, use_errno=True)


def syscall(*words):
    def convert(word):
        try:
            return ctypes.c_ulong(int(word, 0))
        except ValueError:
            return ctypes.create_string_buffer(word.strip("_").encode(), 4096)

    return libc.syscall(*(convert(word) for word in (*words, *"000000")[:7]))


def install_filter(call, action, flags):
    load, jump_if_equal, give, allow = 0x20, 0x15, 0x06, 0x7FFF0000
    offsets_of_number_and_arguments = (0, 16, 24)
    tests = list(zip(offsets_of_number_and_arguments, call.split("=")))
    code = []
    for index, (offset, value) in enumerate(tests):
        to_allow = 2 * (len(tests) - index) - 1
        code += [(load, 0, 0, offset), (jump_if_equal, 0, to_allow, int(value, 0))]
    code += [(give, 0, 0, action), (give, 0, 0, allow)]
    length = len(code)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in code))
    program = struct.pack("HP", length, ctypes.addressof(code))
    no_new_privileges, set_filter = 38, 1
    assert libc.prctl(no_new_privileges, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    assert libc.syscall(int(os.environ["SYS_SECCOMP"]), set_filter, flags, program) >= 0


match sys.argv[1:]:
    case ["call", *calls]:
        parent = os.getpid()
        for call in calls:
            result = syscall(*call.split())
            if os.getpid() != parent:
                os._exit(0)
            print("ok" if result != -1 else errno.errorcode[ctypes.get_errno()], flush=True)
    case ["fail", number, name, *command]:
        install_filter(number, 0x00050000 | getattr(errno, name, 0), 0)
        sys.exit(subprocess.call(command))
    case ["listen", number, *command]:
        install_filter(number, 0x7FC00000, 8)
        sys.exit(subprocess.call(command))
    case _:
        sys.exit(__doc__)
