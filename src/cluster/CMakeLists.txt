airlock_component(cluster USES api control http link session store)
