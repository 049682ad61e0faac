"""The package's side of the Snakefile. Only this folder knows Snakemake."""

from alphadiana.util.paths import SHIPPED

SNAKEFILE = str(SHIPPED / "Snakefile")  # for a `module` statement
