// Functions with the signatures of CuPy's own wrappers of CUDA, which pass their calls on to Python.
#include <Python.h>

#include <type_traits>

static PyObject* handlers;  // a list, by the number of the hook
extern "C" void set_handlers(PyObject* list) { handlers = Py_NewRef(list); }

template <class T> PyObject* boxed(T value) {
  if constexpr (std::is_same_v<T, PyObject*>) return Py_NewRef(value);
  if constexpr (std::is_integral_v<T>) return PyLong_FromLongLong(value);
  return Py_NewRef(Py_None);
}

// On an error, this gives the value at which Cython's callers look for one.
template <class T> T unboxed(PyObject* value) {
  if constexpr (std::is_same_v<T, PyObject*>) {
    return value;
  } else {
    const T number = value ? T(PyLong_AsLongLong(value)) : std::is_same_v<T, int> ? -1 : 0;
    Py_XDECREF(value);
    return number;
  }
}

template <int NUMBER, class Signature> struct Hook;
template <int NUMBER, class Result, class... Parameters> struct Hook<NUMBER, Result(Parameters...)> {
  static Result call(Parameters... arguments) {
    // CuPy empties its pools when Python has already begun to tear the handlers down.
    if (!Py_IsInitialized()) return unboxed<Result>(std::is_integral_v<Result> ? PyLong_FromLong(0) : boxed(Py_None));
    PyObject* values[] = {boxed(arguments)..., nullptr};
    PyObject* result = PyObject_Vectorcall(PyList_GET_ITEM(handlers, NUMBER), values, sizeof...(Parameters), nullptr);
    for (PyObject* value : values) Py_XDECREF(value);
    return unboxed<Result>(result);
  }
};

#define HOOK(number, ...) \
  extern "C" void* hook_##number() { return reinterpret_cast<void*>(&Hook<number, __VA_ARGS__>::call); }
