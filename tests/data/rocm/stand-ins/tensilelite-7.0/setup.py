from setuptools import setup

setup(
    name="Tensile",
    version="0",
    packages=["Tensile", "Tensile.TensileCreateLibrary"],
    package_data={"": ["*.s", "cmake/*"]},
    scripts=["Tensile/bin/TensileGetPath"],
)
