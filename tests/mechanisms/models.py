"""Small MJCF models, each of which has one kind of mechanism. Nothing in them collides."""

GHOSTS = '<default><geom contype="0" conaffinity="0"/></default>'


def arm(after="", *, shoulder="", elbow="", upper="", lower="", world="", more=""):
    """Two rods on hinges about Y, level along X. `more` is in the lower rod."""
    return f"""{GHOSTS}<worldbody>
      <site name="top" pos="0 0.01 1.3"/><site name="far" pos="0.7 0.1 1.4" euler="0.2 0.3 0.1"/>{world}
      <body name="upper" pos="0 0 1" {upper}>
        <joint name="shoulder" axis="0 1 0" damping="0.3" {shoulder}/>
        <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.02"/><site name="middle" pos="0.12 0 0.04"/>
        <body name="lower" pos="0.3 0 0" {lower}>
          <joint name="elbow" axis="0 1 0" damping="0.1" {elbow}/>
          <geom name="rod" type="capsule" fromto="0 0 0 0.3 0 0" size="0.02"/>
          <site name="wrist" pos="0.15 0.01 0.03"/><site name="tip" pos="0.3 0 0" euler="0.3 0.2 0.5"/>{more}
        </body>
      </body></worldbody>{after}"""


def brick(after="", *, joint='type="free"', geom="", body="", world=""):
    return f"""{GHOSTS}<worldbody><site name="top" pos="0.1 0 1.5"/>{world}
      <body name="brick" pos="0 0 1" euler="0.3 0.2 0.1" {body}><joint name="root" {joint}/>
        <geom name="brick" type="box" size="0.1 0.06 0.03" pos="0.02 0.01 0" {geom}/>
        <site name="corner" pos="0.1 0.06 0.03" euler="0.1 0.4 0"/>
      </body></worldbody>{after}"""


def actuated(actuators, tendons="", model=arm, **parts):
    return model(f"<tendon>{tendons}</tendon><actuator>{actuators}</actuator>", **parts)


def spatial(*path, settings=""):
    """A word is a site. Anything else stands as it is."""
    items = "".join(item if item.startswith("<") else f'<site site="{item}"/>' for item in path)
    return f'<spatial name="cord" {settings}>{items}</spatial>'


def fixed(settings="", name="cord", shoulder=0.5, elbow=-0.8):
    terms = f'<joint joint="shoulder" coef="{shoulder}"/><joint joint="elbow" coef="{elbow}"/>'
    return f'<fixed name="{name}" {settings}>{terms}</fixed>'


def wrapping(shape, side="0 0 0.1"):
    """An actuator pulls a cord over a shape at the elbow."""
    more = f'<geom name="guide" type="{shape}" size="0.05 0.1" zaxis="0 1 0" mass="0"/><site name="side" pos="{side}"/>'
    cord = spatial("middle", '<geom geom="guide" sidesite="side"/>', "wrist")
    return actuated('<motor tendon="cord" gear="-4"/>', cord, more=more)


def tendon(text, model=arm, **parts):
    return model(f"<tendon>{text}</tendon>", **parts)


def equality(text, tendons="", model=arm, **parts):
    return model(f"<tendon>{tendons}</tendon><equality>{text}</equality>", **parts)


_PULLEYS = "top", "middle", '<pulley divisor="2"/>', "middle", "tip", '<pulley divisor="2"/>', "far", "wrist"
_RANGES = {"shoulder": 'range="-2 2"', "elbow": 'range="-2 2"'}
_HAND = """<body name="hand" pos="0.3 0 0"><joint axis="0 0 1"/><joint type="slide" axis="1 0 0" stiffness="30"/>
  <geom size="0.04"/><site name="finger" pos="0.1 0 0.05"/></body>"""
_BALL = 'type="ball" damping="0.05"'
_THROWN = '<keyframe><key name="start" qvel="3 1 2 4 -6 5"/></keyframe>'

ACTUATORS = {
    "motor": actuated('<motor joint="shoulder" gear="-2"/><motor joint="elbow" gear="0.5"/>'),
    "control range": actuated('<motor joint="shoulder" gear="-5" ctrlrange="-0.3 0.3"/>'),
    "force range": actuated('<motor joint="shoulder" gear="-5" forcerange="-0.2 0.2"/>'),
    "joint's force range": actuated(
        '<motor joint="shoulder" gear="-5"/><position joint="shoulder" kp="2"/>', shoulder='actuatorfrcrange="-1 1"'
    ),
    "position": actuated('<position joint="shoulder" kp="8" kv="0.5" gear="-1.5"/>'),
    "position with a range": actuated('<position joint="shoulder" kp="20" ctrlrange="-0.2 0.2"/>'),
    "filtered position": actuated('<position joint="shoulder" kp="20" timeconst="0.2"/>'),
    "velocity": actuated('<velocity joint="shoulder" kv="4"/>'),
    "intvelocity": actuated('<intvelocity joint="shoulder" kp="30" actrange="-0.2 0.2"/>'),
    "damper": actuated('<damper joint="shoulder" kv="3" ctrlrange="0 1"/>'),
    "cylinder": actuated('<cylinder joint="shoulder" timeconst="0.1" area="-4" bias="0.2 -1 -0.1"/>'),
    "general": actuated(
        '<general joint="elbow" dyntype="filter" dynprm="0.05" gaintype="affine" gainprm="-1 0.3 0.05" '
        'biastype="affine" biasprm="0.1 -0.5 -0.02" actearly="true"/>'
    ),
    "muscle on a joint": actuated('<muscle joint="shoulder" force="4" lengthrange="-2 2"/>', **_RANGES),
    "muscle on a tendon": actuated(
        '<muscle tendon="cord" force="20" lengthrange="0.2 0.6" tausmooth="0.3"/>', spatial("top", "wrist")
    ),
    "fixed tendon": actuated('<position tendon="cord" kp="10" kv="0.3"/>', fixed()),
    "tendon's force range": actuated('<motor tendon="cord" gear="-5"/>', fixed('actuatorfrcrange="-1 0.2"')),
    "site": actuated('<motor site="tip" gear="1 0 4 0 -0.3 0"/>'),
    "thruster": actuated('<motor site="corner" gear="0 0 4 0 0 0.1"/>', model=brick),
    "site and reference": actuated(
        '<position site="tip" refsite="far" kp="10" gear="0 0 -1 0 0 0"/>'
        '<position site="tip" refsite="far" kp="0.5" gear="0 0 0 0 1 0"/>'
    ),
    "slider and crank": actuated('<motor cranksite="middle" slidersite="top" cranklength="0.4" gear="8"/>'),
    "ball": actuated('<position joint="root" kp="0.5" gear="0.3 1 0.2"/>', model=brick, joint=_BALL),
    "ball in its parent": actuated('<motor jointinparent="root" gear="0.1 0.2 0.3"/>', model=brick, joint=_BALL),
    "free joint": actuated('<motor joint="root" gear="2 1 9 0.02 0.03 0"/>', model=brick),
}
TENDONS = {
    "fixed spring": tendon(fixed('stiffness="8" damping="0.3"')),
    "slack spring": tendon(fixed('stiffness="20" springlength="-0.2 0.2"')),
    "fixed limit": tendon(fixed('range="-0.2 0.2"')),
    "friction": tendon(fixed('frictionloss="1"')),
    "armature": tendon(fixed('armature="0.4"')),
    "spatial armature": tendon(spatial("top", "middle", "tip", settings='armature="3"')),
    "spatial spring": tendon(spatial("top", "middle", "tip", settings='stiffness="200" damping="2"')),
    "spatial limit": tendon(spatial("top", "tip", settings='range="0 0.72" solreflimit="0.05 0.7" margin="0.01"')),
    "hanging body": tendon(spatial("top", "corner", settings='stiffness="150" damping="1"'), brick),
    "pulleys": tendon(spatial(*_PULLEYS, settings='stiffness="100" damping="1"')),
    "over a cylinder": wrapping("cylinder"),
    "under a cylinder": wrapping("cylinder", "0 0 -0.1"),
    "over a sphere": wrapping("sphere"),
    "through a ring": wrapping("sphere", "0 0 0.01"),
}
EQUALITIES = {
    "linear": equality('<joint joint1="elbow" joint2="shoulder" polycoef="0 -0.5 0 0 0"/>'),
    "polynomial": equality('<joint joint1="elbow" joint2="shoulder" polycoef="0 -1 0.4 0.2 -0.1"/>'),
    "soft": equality('<joint joint1="shoulder" solref="0.1 0.5" solimp="0.5 0.8 0.3 0.3 2.5"/>'),
    "direct": equality('<joint joint1="shoulder" solref="-200 -10"/>'),
    "tendon": equality('<tendon tendon1="cord"/>', spatial("top", "tip")),
    "two tendons": equality(
        '<tendon tendon1="cord" tendon2="other" polycoef="0 0.1 0.02 0 0"/>',
        spatial("top", "tip") + fixed(name="other"),
    ),
    "connect": equality('<connect body1="brick" anchor="0.1 0 0" solref="0.1 1"/>', model=brick),
    "connect sites": equality('<connect site1="corner" site2="top" solref="0.1 1"/>', model=brick),
    "connect to a link": equality('<connect site1="finger" site2="far" solref="0.2 0.5"/>', more=_HAND),
    "weld": equality('<weld body1="brick" solref="0.2 1" solimp="0.5 0.5 0.1" torquescale="0.1"/>', model=brick),
}
PASSIVE = {
    "gravity compensation": arm(upper='gravcomp="0.6"', lower='gravcomp="1.2"'),
    "free damping": brick(_THROWN, joint='type="free" damping="0.02"'),
    "free armature": brick(_THROWN, joint='type="free" armature="0.3"'),
    "free spring": brick(_THROWN, joint='type="free" stiffness="2"'),
    "free friction": brick(_THROWN, joint='type="free" frictionloss="0.05"'),
    "soft limit": arm(shoulder='range="-0.2 0.2" solreflimit="0.1 0.4" margin="0.05"'),
    "water": arm('<option density="1000" viscosity="0.5"/>'),
    "mesh in a fluid": brick(
        f'<asset><mesh name="wedge" vertex="0 0 0 .3 0 0 0 .2 0 0 0 .1"/></asset><option density="100"/>{_THROWN}',
        geom='fluidshape="ellipsoid"',
    ).replace('type="box" size="0.1 0.06 0.03"', 'type="mesh" mesh="wedge"'),
    "wind": brick(f'<option density="30" viscosity="0.1" wind="3 -2 1"/>{_THROWN}'),
    "ellipsoid in a fluid": brick(
        f'<option density="100" viscosity="0.1" wind="1 0 0"/>{_THROWN}', geom='fluidshape="ellipsoid"'
    ),
}
MODELS = {
    f"{group}: {name}": text
    for group, models in {"actuator": ACTUATORS, "tendon": TENDONS, "equality": EQUALITIES, "passive": PASSIVE}.items()
    for name, text in models.items()
}
