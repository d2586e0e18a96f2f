"""The journal events that only a workspace writes."""

from datetime import datetime

from oloproof_events.event import Event


class WorkspaceCreated(Event, frozen=True):
    at: datetime


WorkspaceEvent = WorkspaceCreated
