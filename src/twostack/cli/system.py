"""The two things for which Windows and the other systems share no call.

lock(file)                raises BlockingIOError or PermissionError if another process has it locked
open_shared(path, flags)  an opener for a file that is not written, and that may be renamed or removed meanwhile
"""

import os
import sys
from typing import IO

if sys.platform == "win32":
    import ctypes
    import msvcrt

    _READ, _SHARE_ALL, _EXISTING, _OR_NEW = 0x80000000, 7, 3, 4
    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel.CreateFileW.argtypes = [ctypes.c_wchar_p, *[ctypes.c_size_t] * 6]
    _kernel.CreateFileW.restype = ctypes.c_ssize_t

    def lock(file: IO[bytes]) -> None:
        place = file.tell()
        os.lseek(file.fileno(), 1 << 40, os.SEEK_SET)  # a locked byte cannot be read, so it lies far past the end
        try:
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        finally:
            os.lseek(file.fileno(), place, os.SEEK_SET)

    def open_shared(path: str, flags: int) -> int:
        how = _OR_NEW if flags & os.O_CREAT else _EXISTING
        if (handle := _kernel.CreateFileW(path, _READ, _SHARE_ALL, 0, how, 0, 0)) == -1:
            raise ctypes.WinError(ctypes.get_last_error())
        return msvcrt.open_osfhandle(handle, os.O_RDONLY)

else:
    import fcntl

    def lock(file: IO[bytes]) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def open_shared(path: str, flags: int) -> int:
        return os.open(path, flags, 0o666)
