"""A review queue of subjects, in which one answer names the tag of all of a subject's documents."""

from mhan.io.answer_columns import SUBJECT_COLUMN, queue_column
from mhan.io.outputs.queue import Queue, Task
from mhan.io.store.answers import SUBJECT
from mhan.io.store.queue import Entry
from mhan.model import ModelSpec
from mhan.operations.discover.subjects import Discovery
from mhan.operations.review import input_columns


def subject_queue(discovery: Discovery, spec: ModelSpec) -> Queue:
    tasks, entries, choices = [], [], dict[str, list[str]]()
    for number, subject in enumerate(discovery.subjects, 1):
        lang, label_set = subject.route
        named_set = None if spec.label_sets_of(lang) == [label_set] else label_set
        answer = queue_column("correct", named_set)
        choices.setdefault(answer, []).append(subject.name)
        cells = {"mhan_lang": lang, SUBJECT_COLUMN: f"{number}. {subject.name}"}
        cells |= {queue_column("suggestion", named_set): subject.name}
        cells |= {queue_column("words", named_set): ", ".join(subject.words), answer: ""}
        about = {"name": subject.name, "words": subject.words}
        for document in subject.documents:
            tasks.append(
                Task(input_columns(document) | cells, document.full_text, {answer: [subject.name]}, 0)
            )
            entries.append(Entry(document, SUBJECT, {label_set: ()}, discovery.model, about))
    return Queue(tasks, choices, entries=entries)
