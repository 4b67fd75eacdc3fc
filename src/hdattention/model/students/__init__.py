"""The students, a file each: their weights, the matrices that these form, and their penalty."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hdattention.model.students.base import Student
from hdattention.model.students.direct import Direct
from hdattention.model.students.tied import Tied
from hdattention.model.students.untied import Untied

if TYPE_CHECKING:
    from hdattention.model.problem import Problem

STUDENTS: dict[str, type[Student]] = {"tied": Tied, "direct": Direct, "untied": Untied}


def make_student(problem: Problem, d: int) -> Student:
    return problem.student(problem, d)


__all__ = ["STUDENTS", "Student", "make_student"]
