from .loop import History as History
from .loop import Schedule as Schedule
from .loop import Task as Task
from .loop import fit as fit
