"""The `fedwright` program. It imports nothing else until Ctrl-C is taken care of."""

import signal
import sys

_EXIT_INTERRUPTED = 130


def start() -> None:
    is_interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal is_interrupted
        is_interrupted = True
        raise KeyboardInterrupt

    try:
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background job ignores it
            signal.signal(signal.SIGINT, interrupt)
        from fedwright.cli.main import main

        main()
    except SystemExit:
        raise
    except BaseException as error:  # a library that is being imported may turn the interrupt into any other error
        if not (is_interrupted or isinstance(error, KeyboardInterrupt)):
            raise
        sys.exit(_EXIT_INTERRUPTED)
