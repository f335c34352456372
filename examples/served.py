"""The graphs that langgraph.json serves. UNSWAY_TEAM names the team file."""

import os
from pathlib import Path

from unsway import create_sacd, load_team

team_file = os.environ.get("UNSWAY_TEAM") or Path(__file__).with_name("team.yaml")

sacd = create_sacd()
debate = load_team(team_file, sacd=False)
team = load_team(team_file)
