from pointweave.cli import run

raise SystemExit(run())
