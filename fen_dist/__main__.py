"""Lists the commands."""

from importlib import import_module

COMMANDS = ("prepare", "describe", "train", "tune", "evaluate", "forecast")


def main() -> None:
    print("usage: python -m fen_dist.COMMAND [preset | file.yaml ...] [key=value ...]\n")
    for name in COMMANDS:
        summary = str(import_module(f"fen_dist.{name}").__doc__).splitlines()[0]
        print(f"  {name:10}{summary}")
    print("\nEach command takes --help. `python -m fen_dist.train` runs the demo.")


if __name__ == "__main__":
    main()
