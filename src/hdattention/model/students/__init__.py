"""The students, a file each: their weights, the matrices that these form, and their penalty."""

from hdattention.model.head import Head
from hdattention.model.losses.custom import Custom
from hdattention.model.students.base import Student
from hdattention.model.students.direct import DirectStudent
from hdattention.model.students.tied import TiedStudent
from hdattention.model.students.untied import UntiedStudent
from hdattention.support.errors import InputError, check_choice, check_number

STUDENTS: dict[str, type[Student]] = {
    "tied": TiedStudent,
    "direct": DirectStudent,
    "untied": UntiedStudent,
}


def student_class(head: Head) -> type[Student]:
    """The kind of student that the head names, if it can do what the head asks of it."""
    student = STUDENTS[check_choice("model", head.model, STUDENTS)]
    if head.rotary and not student.factored:
        raise InputError(
            f"model must have queries and keys for rotary positions to turn, which "
            f"{head.model!r} has not"
        )
    return student


def make_student(head: Head, d: int) -> Student:
    return student_class(head)(head, d)


def check_width(head: Head, d: int | None, least: float, most: float) -> None:
    """Refuse a width outside this range, or one that leaves the student no column at `d`."""
    check_number("width", head.width, least, most)
    if d and student_class(head).factored and head.width * d <= 0.5:
        raise InputError(f"width = {head.width:g} leaves no column at d = {d}; p is width · d")


def fingerprints(head: Head, tokens: int, d: int | None) -> dict[str, str]:
    """A hash of each function of the reader's own. One that cannot be used is refused."""
    hashes = {}
    loss = head.sample_loss
    if isinstance(loss, Custom):
        hashes["loss_id"] = loss.fingerprint(tokens)
    if head.regulariser:
        student = student_class(head)
        width = head.width if student.factored else 1
        hashes["regulariser_id"] = head.regulariser.fingerprint(len(student.names), d, width)
    return hashes


__all__ = ["STUDENTS", "Student", "check_width", "fingerprints", "make_student", "student_class"]
