"""Pipeline schedules by name. To add one, write a module with a generator and list it here.

A generator raises ScenarioError for a pipeline that it cannot order. Its docstring describes it to users.
"""

from collections.abc import Callable

from dessim.workloads.schedules.actions import Pipeline, Schedule
from dessim.workloads.schedules.gpipe import gpipe
from dessim.workloads.schedules.one_f_one_b import one_f_one_b

SCHEDULES: dict[str, Callable[[Pipeline], Schedule]] = {"gpipe": gpipe, "1f1b": one_f_one_b}
