#include <Python.h>

static PyObject *end(PyObject *, PyObject *) { return PyUnicode_FromString("s_endpgm"); }

static PyMethodDef methods[] = {{"end", end, METH_NOARGS, "A kernel's last instruction."}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "rocisa", nullptr, -1, methods};

PyMODINIT_FUNC PyInit_rocisa() { return PyModule_Create(&definition); }
