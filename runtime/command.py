"""How every command reports: results on standard output; progress, notices and errors on standard error."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from runtime.errors import ImpastoError, ImpastoWarning
from runtime.interrupts import careful_interrupts


@contextmanager
def plain_errors() -> Iterator[None]:
    """Around a command: notices and errors become single lines, with no traceback."""
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *args: Any, **kwargs: Any) -> None:
        if issubclass(category, ImpastoWarning):
            print(f"notice: {message}", file=sys.stderr)
        else:
            show_other(message, category, *args, **kwargs)

    with careful_interrupts(), warnings.catch_warnings():
        warnings.showwarning = show
        try:
            yield
        except ImpastoError as error:
            sys.exit(f"error: {error}")
        except KeyboardInterrupt:
            print("Interrupted.", file=sys.stderr)
            sys.exit(130)
