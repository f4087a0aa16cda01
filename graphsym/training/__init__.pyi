from .loop import History as History
from .loop import Schedule as Schedule
from .loop import Task as Task
from .loop import fit as fit
from .predict_file import predict as predict
from .saved_model import SavedModel as SavedModel
from .train_file import train as train
