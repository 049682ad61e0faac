exec "$PYTHON" "$SERVER" --tokens 5 "$@"
