"""The students, a file each: how weights make S, and what stationarity means for them."""

from hdattention.model.problem import Problem
from hdattention.training.students.base import Iterate, Student
from hdattention.training.students.direct import Direct
from hdattention.training.students.tied import Tied
from hdattention.training.students.untied import Untied

STUDENTS: dict[str, type[Student]] = {"tied": Tied, "untied": Untied, "direct": Direct}


def make_student(problem: Problem, d: int) -> Student:
    return STUDENTS[problem.model](problem, d)


__all__ = ["STUDENTS", "Iterate", "Student", "make_student"]
