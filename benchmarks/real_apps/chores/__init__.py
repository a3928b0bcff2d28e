"""The chores of each application, by application name."""

from benchmarks.real_apps.chores import gitea, react_admin, redmine, wagtail

MODULES = (gitea, redmine, wagtail, react_admin)
APPLICATIONS = {module.APPLICATION.name: module.APPLICATION for module in MODULES}
CHORES = {module.APPLICATION.name: module.CHORES for module in MODULES}
