"""What every route needs: access, admission, bodies, errors and the API's description."""
