from .molecule_file import MoleculeFile as MoleculeFile
from .ogb import OGBMolecules as OGBMolecules
from .qm9 import QM9 as QM9
from .wikitext import WikiText2 as WikiText2
