#include <Python.h>

#include <sstream>
#include <stdexcept>

unsigned long long sum_below(int count);

static PyObject *below(PyObject *, PyObject *arguments) {
  int count;
  if (!PyArg_ParseTuple(arguments, "i", &count)) return nullptr;
  try {
    if (count < 0) throw std::invalid_argument("the count is negative");
    return PyLong_FromUnsignedLongLong(sum_below(count));
  } catch (const std::exception &error) {
    std::ostringstream message;
    message << "below(" << count << "): " << error.what();
    PyErr_SetString(PyExc_RuntimeError, message.str().c_str());
    return nullptr;
  }
}

static PyMethodDef methods[] = {{"below", below, METH_VARARGS, "Sums the numbers below one, on the GPU."}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "gpu_sum", nullptr, 0, methods};

PyMODINIT_FUNC PyInit_gpu_sum() { return PyModule_Create(&module); }
