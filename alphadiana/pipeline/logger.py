"""The Snakemake logger plug-in of `alphadiana run`."""

import logging
import sys

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent


class LogHandler(LogHandlerBase):
    """Shows only the errors that no job's log explains. Our progress line takes the place of
    Snakemake's account of each job, which its log file keeps."""

    writes_to_stream = has_filter = True
    writes_to_file = has_formatter = needs_rulegraph = False

    def emit(self, record: logging.LogRecord) -> None:
        fields = vars(record)
        if fields.get("event") == LogEvent.JOB_ERROR:  # news only if it could not be submitted
            is_news = fields.get("rule_msg") and "external_jobid" not in fields.get("aux", {})
        else:
            is_news = (
                fields.get("exception") != "RuleException" and record.module != "job_scheduler"
            )
        if is_news and record.levelno >= logging.ERROR:
            print(self.format(record), file=sys.stderr)
