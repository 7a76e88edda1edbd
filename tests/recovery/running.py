def start_flow(piply):
    """A controller whose run of `flow` waits at its gate; with the run's id and the task's pid."""
    controller = piply.start()
    run_id = controller.post("/api/pipelines/flow/run")["id"]
    return controller, run_id, piply.reached("long")
