# Incidents
