from alphadiana.scorers.base import Scorer


class Marker(Scorer):
    def score(self, task, submission):
        return task.reference in submission.message
