from pointweave.cli import main

raise SystemExit(main())
