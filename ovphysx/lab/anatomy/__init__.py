"""What a task needs to know of a robot, found from its file alone: feet and a stance, or a tool and a gripper."""
